// Builds TLS hellos that no real client would send.

function vector(width, ...parts) {
  const [length, bytes] = [Buffer.alloc(width), Buffer.concat(parts)];
  length.writeUIntBE(bytes.length, 0, width);
  return Buffer.concat([length, bytes]);
}

/** A hello with one `server_name` extension for each name. `others` are `[type, data]`. */
export function helloFor(names, others = []) {
  const named = names.map((name) => [0, vector(2, Buffer.of(0), vector(2, Buffer.from(name, "latin1")))]);
  const extensions = [...named, ...others].flatMap(([type, data]) => [Buffer.of(type >> 8, type), vector(2, data)]);
  const fixed = [Buffer.of(3, 3), Buffer.alloc(32), vector(1), vector(2, Buffer.of(0x13, 1)), vector(1, Buffer.of(0))];
  return Buffer.concat([Buffer.of(1), vector(3, ...fixed, vector(2, ...extensions))]);
}

/** A handshake message in records of at most `size` bytes. */
export function records(message, size = 16_384) {
  const parts = [];
  for (let at = 0; at < message.length; at += size)
    parts.push(Buffer.of(22, 3, 1), vector(2, message.subarray(at, at + size)));
  return Buffer.concat(parts);
}
