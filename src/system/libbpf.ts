import { type Pointer as Address, dlopen, ptr } from "bun:ffi";
import { readFileSync, writeFileSync } from "node:fs";
import { LIBRARIES } from "../../build/libraries.js";
import { call, check, errno, LIBC, Memory, SystemError } from "./libc.ts";

type Pointer = Address | bigint;

const MFD_CLOEXEC = 1;
const RTLD_NOW_GLOBAL = 0x102;
const BTF_KIND = { typedef: 8, function: 12 } as const;
/** The kernel keeps the start of a verifier log that does not fit, and the cause is at its end. */
const LOG_BYTES = (16 << 20) - 8;
const OPEN_OPTIONS = { size: 0, logBuffer: 56, logSize: 64, end: 80 } as const;

const text = (value: string): Buffer => Buffer.from(`${value}\0`);

/** Bun would unpack an embedded library into a folder that others can write. A memfd has no such name. */
function openLibbpf() {
  const libc = dlopen(LIBC, { dlopen: { args: ["ptr", "i32"], returns: "ptr" }, dlerror: { returns: "cstring" } });
  const paths = LIBRARIES.map((embedded) => {
    const fd = call("memfd_create", "library", MFD_CLOEXEC);
    writeFileSync(fd, readFileSync(embedded));
    const path = `/proc/self/fd/${fd}`;
    if (!libc.symbols.dlopen(text(path), RTLD_NOW_GLOBAL)) throw new Error(`libbpf: ${libc.symbols.dlerror()}`);
    return path;
  });
  return dlopen(paths.at(-1) as string, {
    bpf_object__open_mem: { args: ["ptr", "usize", "ptr"], returns: "ptr" },
    bpf_object__load: { args: ["ptr"], returns: "i32" },
    bpf_object__close: { args: ["ptr"] },
    bpf_object__next_map: { args: ["ptr", "ptr"], returns: "ptr" },
    bpf_object__next_program: { args: ["ptr", "ptr"], returns: "ptr" },
    bpf_map__name: { args: ["ptr"], returns: "cstring" },
    bpf_map__set_pin_path: { args: ["ptr", "ptr"], returns: "i32" },
    bpf_program__name: { args: ["ptr"], returns: "cstring" },
    bpf_program__section_name: { args: ["ptr"], returns: "cstring" },
    bpf_program__autoload: { args: ["ptr"], returns: "bool" },
    bpf_program__set_autoload: { args: ["ptr", "bool"], returns: "i32" },
    bpf_program__pin: { args: ["ptr", "ptr"], returns: "i32" },
    btf__load_vmlinux_btf: { returns: "ptr" },
    btf__find_by_name_kind: { args: ["ptr", "ptr", "u32"], returns: "i32" },
  }).symbols;
}

const libbpf = openLibbpf();

let kernelTypes: Pointer | null = null;

/** Reads through all the kernel's types, which takes about a millisecond. */
export function kernelHas(name: string, kind: number = BTF_KIND.function): boolean {
  kernelTypes ??= libbpf.btf__load_vmlinux_btf();
  if (!kernelTypes) throw new SystemError(errno(), "reading the kernel's types");
  return libbpf.btf__find_by_name_kind(kernelTypes, text(name), kind) > 0;
}

/** The kernel's verifier refused a program, and `log` says why. */
export class VerifierError extends Error {
  constructor(readonly log: string) {
    super("the kernel's verifier refused a BPF program");
  }
}

/** For each kind of section, what goes before its hook's name to give the symbol by which the kernel's BTF knows it. */
const BTF_PREFIXES: Record<string, string> = { lsm: "bpf_lsm_", "lsm.s": "bpf_lsm_", fentry: "", tp_btf: "btf_trace_" };

export class Program {
  readonly name: string;
  /** The security hook, function or tracepoint. Undefined for a program that is run, or attached to a cgroup. */
  readonly hook: string | undefined;
  readonly #kind: string;
  /** Declared with `SEC("?…")`. */
  readonly optional: boolean;

  constructor(private readonly handle: Pointer) {
    this.name = String(libbpf.bpf_program__name(handle));
    const [kind, hook] = String(libbpf.bpf_program__section_name(handle)).split("/");
    this.#kind = kind;
    this.hook = kind in BTF_PREFIXES ? hook : undefined;
    this.optional = !libbpf.bpf_program__autoload(handle);
  }

  /** Whether the running kernel has what the program attaches to. */
  get attachable(): boolean {
    const kind = this.#kind === "tp_btf" ? BTF_KIND.typedef : BTF_KIND.function;
    return !this.hook || kernelHas(BTF_PREFIXES[this.#kind] + this.hook, kind);
  }

  select(wanted: boolean): void {
    check(libbpf.bpf_program__set_autoload(this.handle, wanted), `selecting ${this.name}`);
  }

  pin(path: string): void {
    check(libbpf.bpf_program__pin(this.handle, text(path)), `pinning ${this.name}`);
  }
}

export class BpfObject {
  readonly #handle: Pointer;
  readonly #log = new Memory(LOG_BYTES);

  /** libbpf reads `bytes` until the object is loaded. */
  constructor(readonly bytes: Uint8Array) {
    const options = new Memory(OPEN_OPTIONS.end);
    options.set64(OPEN_OPTIONS.size, options.size);
    options.set64(OPEN_OPTIONS.logBuffer, this.#log.address);
    options.set64(OPEN_OPTIONS.logSize, this.#log.size);
    const handle = libbpf.bpf_object__open_mem(ptr(bytes), bytes.length, options.bytes);
    if (!handle) throw new SystemError(errno(), "opening the BPF object");
    this.#handle = handle;
  }

  programs(): Program[] {
    return this.#list(libbpf.bpf_object__next_program).map((handle) => new Program(handle));
  }

  /** Loading reuses each map that is pinned in `folder`, and pins the others there. Constants are not shared. */
  shareMaps(folder: string): void {
    for (const map of this.#list(libbpf.bpf_object__next_map)) {
      const name = String(libbpf.bpf_map__name(map));
      if (/\.(rodata|kconfig)/.test(name)) continue;
      // The name of a map of globals starts with the object's own, which libbpf derives from an address.
      check(libbpf.bpf_map__set_pin_path(map, text(`${folder}/${name.replace(/.*\./, "")}`)), `sharing ${name}`);
    }
  }

  load(): void {
    const result = libbpf.bpf_object__load(this.#handle);
    if (result === 0) return;
    const log = this.#log.bytes.toString("latin1", 0, this.#log.bytes.indexOf(0)).trimEnd();
    throw log ? new VerifierError(log) : new SystemError(-result, "loading the BPF programs");
  }

  close(): void {
    libbpf.bpf_object__close(this.#handle);
  }

  #list(next: (object: Pointer, previous: Pointer | null) => Pointer | null): Pointer[] {
    const items: Pointer[] = [];
    for (let item = next(this.#handle, null); item; item = next(this.#handle, item)) items.push(item);
    return items;
  }
}
