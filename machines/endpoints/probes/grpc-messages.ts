import { BinaryReader, BinaryWriter, WireType } from "@bufbuild/protobuf/wire";

/** The number of the only field of each message: `service` in the request, and `status` in the response. */
const FIELD = 1;
/** The bytes before each message: one for the compression flag, and four for the length. */
const PREFIX = 5;
const STATUSES = ["UNKNOWN", "SERVING", "NOT_SERVING", "SERVICE_UNKNOWN"];

/** Encodes the request of `grpc.health.v1.Health/Check`. */
export function encodeCheckRequest(service: string): Buffer {
  const message = new BinaryWriter().tag(FIELD, WireType.LengthDelimited).string(service).finish();
  const prefix = Buffer.alloc(PREFIX);
  prefix.writeUInt32BE(message.length, 1);
  return Buffer.concat([prefix, message]);
}

/** Decodes the status from a response. Returns undefined unless the body is exactly one whole message. */
export function decodeServingStatus(body: Buffer): string | undefined {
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
