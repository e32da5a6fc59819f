import { BinaryReader, BinaryWriter, WireType } from "@bufbuild/protobuf/wire";

/** Each message has one field: the request's `service`, and the response's `status`. */
const FIELD = 1;
/** A flag for compression, and the message's length. */
const PREFIX = 5;
const STATUSES = ["UNKNOWN", "SERVING", "NOT_SERVING", "SERVICE_UNKNOWN"];

export function checkRequest(service: string): Buffer {
  const message = new BinaryWriter().tag(FIELD, WireType.LengthDelimited).string(service).finish();
  const prefix = Buffer.alloc(PREFIX);
  prefix.writeUInt32BE(message.length, 1);
  return Buffer.concat([prefix, message]);
}

/** Undefined if the body is not one whole response. */
export function servingStatusOf(body: Buffer): string | undefined {
  if (body.length < PREFIX || body[0] !== 0 || body.readUInt32BE(1) !== body.length - PREFIX) return undefined;
  const reader = new BinaryReader(body.subarray(PREFIX));
  let status = 0;
  try {
    while (reader.pos < reader.len) {
      const [field, type] = reader.tag();
      if (field === FIELD && type === WireType.Varint) status = reader.int32();
      else reader.skip(type, field);
    }
  } catch {
    return undefined;
  }
  return STATUSES[status] ?? "UNKNOWN";
}
