import { inspect } from "node:util";
import fc from "fast-check";
import { ApiError, messageOf, Redactor, TerminalError } from "kubactor";
import { expect, test } from "vitest";

const VALUE = 'pa$$ "w<o>rd"/é+Q7zK';

function knowing(...values: (string | Uint8Array)[]) {
  const secrets = new Redactor();
  for (const value of values) secrets.add(value);
  return secrets;
}

test.for([
  ["as it is", VALUE],
  ["JSON", JSON.stringify(VALUE).slice(1, -1)],
  ["JSON inside JSON", JSON.stringify(JSON.stringify(VALUE)).slice(3, -3)],
  ["Go's JSON", String.raw`pa$$ \"w\u003co\u003erd\"/é+Q7zK`],
  ["Python's JSON", String.raw`pa$$ \"w<o>rd\"/\u00e9+Q7zK`],
  ["a path", encodeURIComponent(VALUE)],
  ["a form", new URLSearchParams({ a: VALUE }).toString().slice(2)],
  ["base64", Buffer.from(VALUE).toString("base64")],
  ["base64url", Buffer.from(VALUE).toString("base64url")],
  ["hex", Buffer.from(VALUE).toString("hex")],
])("a value is hidden when it is written %s", ([, form]) => {
  expect(knowing(VALUE).redact(`got ${form}, twice: ${form}`)).toBe("got [hidden], twice: [hidden]");
});

test.for(["u:", "us:", "use:"])("a value is hidden inside the base64 of a login that begins with %s", (user) => {
  const header = Buffer.from(user + VALUE).toString("base64");
  expect(knowing(VALUE).redact(header)).toMatch(/^.{3,6}\[hidden\].{0,4}$/);
});

test("the lines of a value, and the credentials in a JSON value, are hidden by themselves", () => {
  const login = JSON.stringify({ host: "db.example.com", password: "correct-horse", apiKey: "battery-staple" });
  const secrets = knowing("line-one\r\n  line-two\nend\n", login);
  expect(secrets.redact("line-two, line-one, end")).toBe("[hidden], [hidden], end");
  expect(secrets.redact("db.example.com refuses correct-horse battery-staple")).toBe(
    "db.example.com refuses [hidden] [hidden]",
  );
});

test("very short values are left alone, and so is a text that only begins like a value", () => {
  const secrets = knowing("abc", "", "    ", "https://example.com/hook");
  expect(secrets.redact("abc    https://example.org/")).toBe("abc    https://example.org/");
});

test("a value that was cut before it could be hidden is hidden as far as it goes", () => {
  const long = "0123456789abcdef".repeat(200);
  const secrets = knowing(long, "xhunter2-hunter2-hunter2");
  expect(secrets.redact(messageOf(new Error(`No such name: ${long}`)))).toBe("No such name: [hidden]…");
  expect(secrets.redact(`No such name: ${long.slice(0, 100)}`)).toBe("No such name: [hidden]");
  // Node quotes the first ten characters of what is not JSON.
  expect(() => JSON.parse("xhunter2-hunter2-hunter2")).toThrow(/xhunter2-h/);
  expect(secrets.redact(`Unexpected token 'x', "xhunter2-h"... is not valid JSON`)).toContain('"[hidden]"...');
});

test("whichever values overlap in whichever text, none is left", () => {
  const text = (minLength: number, maxLength: number) =>
    fc.string({ unit: fc.constantFrom("a", "b", "\n", "-"), minLength, maxLength });
  fc.assert(
    fc.property(fc.array(text(4, 9), { minLength: 1, maxLength: 4 }), text(0, 60), (values, around) => {
      const redacted = knowing(...values).redact(around + values.join("") + around);
      for (const value of values.filter((one) => one.trim().length >= 4)) expect(redacted).not.toContain(value);
    }),
    { seed: 3, numRuns: 500 },
  );
});

test.for([
  () => new TerminalError(`No ${VALUE}`),
  () => new ApiError(403, "Forbidden", `No ${VALUE}`),
  () => new DOMException(`No ${VALUE}`, "TimeoutError"),
  () => Object.freeze(new RangeError(`No ${VALUE}`)),
  () => new AggregateError([new Error(VALUE)], `No ${VALUE}`),
])("an error keeps its class and its name (%#)", (make) => {
  const error = make();
  const redacted = knowing(VALUE).redact(error);
  expect([redacted.constructor, redacted.name, redacted.message]).toEqual([
    error.constructor,
    make().name,
    "No [hidden]",
  ]);
  expect(inspect(redacted)).not.toContain("Q7zK");
});

test("the objects that an error refers to are copied, not changed, also in a ring", () => {
  const client: any = { token: VALUE, body: Buffer.from(VALUE) };
  const error = Object.assign(new Error("failed"), { client });
  client.lastError = error;
  const redacted = knowing(VALUE).redact(error);
  expect([redacted.client.token, String(redacted.client.body), client.token]).toEqual(["[hidden]", "[hidden]", VALUE]);
});

test("a resource at rest keeps its latest values, and drops very large ones", () => {
  const large = "L".repeat(100_000);
  const secrets = knowing("the-oldest", ...Array.from({ length: 100 }, (_, index) => `value-${index}!`), large);
  secrets.forgetOldest();
  expect(secrets.redact(`the-oldest value-0! value-99! ${large}`)).toBe(`the-oldest [hidden] [hidden] ${large}`);
});

test("the names of objects stay readable: a value that is the Secret's own name, and a member that names a Secret", () => {
  const secrets = new Redactor();
  const settings = JSON.stringify({ secretName: "outputs", clientSecret: "hunter22" });
  secrets.addSecret({ metadata: { name: "diary-db" }, data: { host: btoa("diary-db") }, stringData: { settings } });
  expect(secrets.redact("diary-db outputs hunter22")).toBe("diary-db outputs [hidden]");
});
