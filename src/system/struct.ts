/** C structs, declared once: TypeScript reads and writes them, and each can spell its own C declaration. */

interface Type<Value> {
  size: number;
  align: number;
  /** The C declaration of a field of this type. */
  declare(name: string): string;
  read(buffer: Buffer, offset: number): Value;
  write(buffer: Buffer, offset: number, value: Value): void;
}

export type ValueOf<T> = T extends Type<infer Value> ? Value : never;
type Fields = Record<string, Type<unknown>>;
type Values<F extends Fields> = { [Name in keyof F]: ValueOf<F[Name]> };

export interface Struct<F extends Fields = Fields> extends Type<Values<F>> {
  name: string;
  fields: F;
  offsets: Record<keyof F, number>;
  /** Fields that are left out are zero. */
  encode(values: Partial<Values<F>>): Buffer;
  decode(buffer: Buffer, offset?: number): Values<F>;
  get<Name extends keyof F>(buffer: Buffer, offset: number, name: Name): Values<F>[Name];
  set<Name extends keyof F>(buffer: Buffer, offset: number, name: Name, value: Values<F>[Name]): void;
}

function scalar<Value>(
  spelling: string,
  size: number,
  read: Type<Value>["read"],
  write: Type<Value>["write"],
): Type<Value> {
  return { size, align: size, declare: (name) => `${spelling} ${name}`, read, write };
}

export const u32 = scalar<number>(
  "u32",
  4,
  (from, at) => from.readUInt32LE(at),
  (to, at, value) => to.writeUInt32LE(value, at),
);
export const s32 = scalar<number>(
  "s32",
  4,
  (from, at) => from.readInt32LE(at),
  (to, at, value) => to.writeInt32LE(value, at),
);
export const u64 = scalar<bigint>(
  "u64",
  8,
  (from, at) => from.readBigUInt64LE(at),
  (to, at, value) => to.writeBigUInt64LE(value, at),
);

/** Raw bytes. Reading gives a view, which is shorter if the buffer ends early. */
export function bytes(size: number): Type<Buffer> {
  return {
    size,
    align: 1,
    declare: (name) => `u8 ${name}[${size}]`,
    read: (buffer, offset) => buffer.subarray(offset, offset + size),
    write: (buffer, offset, value) => value.copy(buffer.fill(0, offset, offset + size), offset, 0, size),
  };
}

/** A string that ends with a NUL, as one byte per character. */
export function text(size: number): Type<string> {
  const raw = bytes(size);
  return {
    ...raw,
    read: (buffer, offset) => raw.read(buffer, offset).toString("latin1").replace(/\0.*/s, ""),
    write: (buffer, offset, value) => raw.write(buffer, offset, Buffer.from(value.slice(0, size - 1), "latin1")),
  };
}

export function array<Value>(item: Type<Value>, count: number): Type<Value[]> {
  return {
    size: item.size * count,
    align: item.align,
    declare: (name) => item.declare(`${name}[${count}]`),
    read: (buffer, offset) => Array.from({ length: count }, (_, at) => item.read(buffer, offset + at * item.size)),
    write(buffer, offset, values): void {
      for (const [at, value] of values.slice(0, count).entries()) item.write(buffer, offset + at * item.size, value);
    },
  };
}

export function struct<F extends Fields>(name: string, fields: F): Struct<F> {
  const roundUp = (value: number, unit: number): number => Math.ceil(value / unit) * unit;
  const entries = Object.entries(fields) as [keyof F, Type<unknown>][];
  const offsets = {} as Record<keyof F, number>;
  const align = Math.max(...entries.map(([, type]) => type.align));
  let end = 0;
  for (const [field, type] of entries) {
    offsets[field] = roundUp(end, type.align);
    end = offsets[field] + type.size;
  }
  const size = roundUp(end, align);
  const typeOf = <Name extends keyof F>(field: Name) => fields[field] as Type<Values<F>[Name]>;
  const get: Struct<F>["get"] = (buffer, offset, field) => typeOf(field).read(buffer, offset + offsets[field]);
  const set: Struct<F>["set"] = (buffer, offset, field, value) =>
    typeOf(field).write(buffer, offset + offsets[field], value);
  const read = (buffer: Buffer, offset = 0) =>
    Object.fromEntries(entries.map(([field]) => [field, get(buffer, offset, field)])) as Values<F>;
  const write = (buffer: Buffer, offset: number, values: Partial<Values<F>>): void => {
    for (const [field] of entries)
      if (values[field] !== undefined) set(buffer, offset, field, values[field] as Values<F>[keyof F]);
  };
  const encode = (values: Partial<Values<F>>): Buffer => {
    const buffer = Buffer.alloc(size);
    write(buffer, 0, values);
    return buffer;
  };
  return {
    name,
    fields,
    offsets,
    size,
    align,
    declare: (field) => `struct ${name} ${field}`,
    read,
    write,
    encode,
    decode: read,
    get,
    set,
  };
}
