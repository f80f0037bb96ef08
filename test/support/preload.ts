import { afterAll } from "bun:test";
import { cleanUp } from "./cleanup.ts";

afterAll(cleanUp);
