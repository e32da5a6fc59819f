import { Header, Pax } from "tar";

const BLOCK = 512;
/** Two empty blocks end an archive. */
export const END_OF_ARCHIVE: Buffer = Buffer.alloc(2 * BLOCK);

/** Encodes the header of a file, or of a folder if the path ends in a slash. It belongs to root, and dates from 1970. */
export function encodeHeader(path: string, size: number, isExecutable: boolean = false): Buffer {
  const isFolder = path.endsWith("/");
  const fields = { path, size, uid: 0, gid: 0, mtime: new Date(0) };
  const header = new Header({
    ...fields,
    type: isFolder ? "Directory" : "File",
    mode: isFolder || isExecutable ? 0o755 : 0o644,
  });
  const block = Buffer.alloc(BLOCK);
  const needsPax = header.encode(block);
  return needsPax ? Buffer.concat([new Pax(fields).encode(), block]) : block;
}

/** Returns the zeros that follow a file of this size. */
export function encodePadding(size: number): Buffer {
  return Buffer.alloc((BLOCK - (size % BLOCK)) % BLOCK);
}
