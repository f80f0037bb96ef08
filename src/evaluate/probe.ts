export { describeEndpoint } from "./access.ts";
