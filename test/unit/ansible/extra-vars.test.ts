import fc from "fast-check";
import { expect, test } from "vitest";
import { parseGoDuration } from "../../../machines/ansible/config/duration.ts";
import { buildExtraVars } from "../../../machines/ansible/run/extra-vars.ts";
import { snakeCase, snakeCaseKeys } from "../../../machines/ansible/run/snake-case.ts";

const resource = (spec?: unknown) => ({
  apiVersion: "my-shop.example.com/v1",
  kind: "WebSite",
  metadata: { name: "a", namespace: "b", uid: "c", resourceVersion: "1" },
  spec,
});
const varsOf = (spec: unknown, rules = {}) =>
  buildExtraVars(resource(spec), { markUnsafe: true, snakeCaseParameters: true, ...rules });

test.for(
  Object.entries({
    replicaCount: "replica_count",
    maxS3Objects: "max_s3_objects",
    StartsHigh: "_starts_high",
    allowedIPs: "allowed_ips",
    IPsallowed: "_ips_allowed",
    URLofHTTP: "url_of_http",
    URL: "__url",
    "two words-here": "two_words_here",
    xY: "xy",
    XMLBody: "_xml_body",
    forceHTTPS: "force_http_s",
    pod_IP: "pod__ip",
    x9y8: "x_9_y8",
    ALL_CAPS: "_all_caps",
    "app.example.com/partOf": "app.example.com/part_of",
    größeInMb: "größe_in_mb",
    "": "",
    "  ": "",
  }),
)("the key %j becomes %j", ([key, converted]) => {
  expect(snakeCase(key)).toBe(converted);
});

test("of colliding keys the same one wins, in whatever order they come", () => {
  const pairs = fc.uniqueArray(
    fc.tuple(fc.string({ unit: fc.constantFrom(..."ab_- B".split("")), maxLength: 3 }), fc.nat()),
    {
      selector: ([key]) => key,
    },
  );
  fc.assert(
    fc.property(pairs, (entries) => {
      expect(snakeCaseKeys(Object.fromEntries(entries))).toEqual(
        snakeCaseKeys(Object.fromEntries(entries.toReversed())),
      );
    }),
    { seed: 1 },
  );
  expect(snakeCaseKeys({ my_key: 1, myKey: 2, "my~": 3, "my-key": 4 })).toEqual({ my_key: 1, "my~": 3 });
});

test("a playbook gets the converted spec, both metas, and the untouched object and spec", () => {
  const spec = { diskSizes: [{ inGb: 1 }], title: "{{ x }}", meta: "mine" };
  const meta = { name: "a", namespace: "b" };
  expect(varsOf(spec, { markUnsafe: false }).vars).toEqual({
    disk_sizes: [{ in_gb: 1 }],
    title: "{{ x }}",
    meta,
    ansible_operator_meta: meta,
    "_my-shop_example_com_website": resource(spec),
    _my_shop_example_com_website: resource(spec),
    _my_shop_example_com_website_spec: spec,
  });
  expect(varsOf(spec, { snakeCaseParameters: false }).vars.diskSizes).toEqual([{ inGb: 1 }]);
  expect(varsOf(undefined).vars._my_shop_example_com_website_spec).toEqual({});
});

test("no string of a resource reaches Ansible unmarked", () => {
  const text = fc.constant("{{ x }}");
  const spec = fc.object({ key: fc.constantFrom("a", "bC", "__proto__"), values: [text, fc.nat()] });
  fc.assert(
    fc.property(spec, (given) => {
      const object = { ...resource(given), status: { given }, metadata: { ...resource().metadata, name: "{{ x }}" } };
      const json = JSON.stringify(buildExtraVars(object, { markUnsafe: true, snakeCaseParameters: true }).vars);
      expect(json.replaceAll('{"__ansible_unsafe":"{{ x }}"}', "")).not.toContain("{{ x }}");
    }),
    { seed: 1 },
  );
});

test.for([true, false])("with markUnsafe %s, a spec cannot set Ansible's own variables", (markUnsafe) => {
  const { vars, dropped } = varsOf(
    { ansiblePythonInterpreter: 1, "ansible-host": 1, nested: { ansible_user: 1 } },
    { markUnsafe },
  );
  expect(dropped).toEqual(["ansible_host", "ansible_python_interpreter"]);
  expect(Object.keys(vars).filter((key) => key.startsWith("ansible_"))).toEqual(["ansible_operator_meta"]);
  expect(vars.nested).toEqual({ ansible_user: 1 });
});

test.for([
  [{ ports: { "{{ x }}": 1 } }, "the key spec.ports.{{ x }} as plain text"],
  [{ a: { __ansible_vault: "x" } }, "the key spec.a.__ansible_vault"],
  [{ a: { "--ansible-vault": "x" } }, "the key spec.a.__ansible_vault"],
  [{ a: JSON.parse("[".repeat(5000) + "]".repeat(5000)) }, "is nested more than 64 levels deep"],
] as const)("a spec that could not stay data is refused (%#)", ([spec, message]) => {
  expect(() => varsOf(spec)).toThrow(message);
});

test("durations are Go's", () => {
  const good = {
    "0": 0,
    "+5s": 5000,
    "-1m": -60_000,
    "1.5h": 5_400_000,
    ".5s": 500,
    "1.s": 1000,
    "1h2m3s4ms": 3_723_004,
    "2000µs": 2,
  };
  expect(Object.keys(good).map(parseGoDuration)).toEqual(Object.values(good));
  for (const bad of ["", "-", "5", "1d", "1 s", " 1s", "1s ", ".s", "1e3s", "1S", "1h-1m", "2562048h"]) {
    expect(parseGoDuration(bad), bad).toBeUndefined();
  }
});
