/** The runtime's binding of llhttp, which `node:http` is built on. */
declare module "node:_http_common" {
  export const methods: string[];

  export class HTTPParser {
    static readonly REQUEST: number;
    static readonly RESPONSE: number;
    static readonly kLenientAll: number;
    static readonly kOnHeaders: number;
    static readonly kOnHeadersComplete: number;
    static readonly kOnBody: number;
    static readonly kOnMessageComplete: number;
    [callback: number]: (...args: never[]) => unknown;
    initialize(kind: number, resource: object, mostHeadBytes: number, lenient: number): void;
    /** The bytes that it used, which are fewer than all where another protocol begins. */
    execute(bytes: Buffer): number | (Error & { reason: string });
    finish(): unknown;
    close(): void;
  }
}
