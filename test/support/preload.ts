import { afterAll, setDefaultTimeout } from "bun:test";
import { cleanUp } from "./cleanup.ts";

// Only a hang should time out, even in an emulated guest.
setDefaultTimeout(300_000);
afterAll(cleanUp);
