import { spawnSync } from "node:child_process";
import { parseJson, stringifyJson } from "kubactor";
import { expect, inject, test } from "vitest";
import { Budget, render } from "../../../machines/secretgen/jsonpath/evaluate.ts";
import { splitAtBraces, parseTemplate } from "../../../machines/secretgen/jsonpath/parse.ts";

const object = {
  apiVersion: "example.com/v1",
  kind: "Sample",
  metadata: { name: "sample", labels: { "example.com/tier": "gold", "a-b": "dash" } },
  spec: {
    ports: [
      { name: "http", port: 80, open: true, weight: 0.5 },
      { name: "https", port: 443, open: false, weight: 1.5, extra: { name: "inner" } },
      { name: "a b", port: 8080, open: true, weight: 2.5 },
    ],
    grid: [[1, 2], [3]],
    one: { only: "<é&>" },
    empty: [],
    nothing: null,
    small: 0.00001,
    // The runtime reads some of these as numbers and some as bigints.
    ids: parseJson(`[{"id":5},{"id":9007199254740992},{"id":9007199254740993},{"id":1152921504606846976},
      {"id":1152921504606847000},{"id":9223372036854775807},{"id":-9223372036854775808}]`),
    beyond: parseJson(`[{"id":10000000000000000000},{"id":18446744073709551615},{"id":1e21}]`),
  },
};

/** Each gives some text. */
const SOUND = [
  "{.metadata.name}",
  "{$.metadata.name}",
  "{@.metadata.name}",
  "{ .metadata.name }",
  "{.metadata['name']}",
  "{['metadata']['name']}",
  "{.metadata.labels.a-b}",
  "{.metadata.labels.example\\.com/tier}",
  "{.metadata.labels['example\\.com/tier']}",
  "{.metadata.labels}",
  "{.spec.one}",
  "{.spec.one.only}",
  "{.spec.one.*}",
  "{.spec.ports[0]}",
  "{.spec.ports[-1].name}",
  "{.spec.ports[*].port}",
  "{.spec.ports[0:2].name}",
  "{.spec.ports[1:].name}",
  "{.spec.ports[:-1].name}",
  "{.spec.ports[::2].name}",
  "{.spec.ports[1:1]}",
  "{.spec.ports[0,2].name}",
  "{.spec.ports[*]['name','port']}",
  "{.spec.ports[*].extra.name}",
  "{.spec.ports..name}",
  "{..only}",
  "{.spec.grid[*][*]}",
  "{.spec.grid}",
  "{.spec.empty}",
  "{.spec.empty[*]}",
  "{.spec.nothing}",
  "{.spec.small}",
  "{.spec.ports[*].open} {.spec.ports[*].weight}",
  "{.spec.ports[?(@.name=='http')].port}",
  '{.spec.ports[?(@.name == "a b")].port}',
  "{.spec.ports[?(@.name!='http')].port}",
  "{.spec.ports[?(@.name=='none')].port}",
  "{.spec.ports[?(@.name>'http')].port}",
  "{.spec.ports[?(@.port>80)].name}",
  "{.spec.ports[?(@.port<=443)].name}",
  "{.spec.ports[?(@.weight>=1.5)].name}",
  "{.spec.ids[*].id} {.spec.ids}",
  "{.spec.ids[?(@.id==9007199254740992)].id}",
  "{.spec.ids[?(@.id==9007199254740993)].id}",
  "{.spec.ids[?(@.id!=1152921504606846976)].id}",
  "{.spec.ids[?(@.id==1152921504606847000)].id}",
  "{.spec.ids[?(@.id>1152921504606846999)].id}",
  "{.spec.ids[?(@.id<=5)].id}",
  "{.spec.ids[?(@.id==-9223372036854775808)].id}",
  "{.spec.beyond[*].id} {.spec.beyond}",
  "{.spec.beyond[?(@.id==18446744073709551616)].id}",
  "{+9007199254740993} {9223372036854775807} {9223372036854775808} {007}",
  "{.spec.ports[?(@.open==true)].name}",
  "{.spec.ports[?(@.port==@.port)].name}",
  '{range .spec.ports[*]}{.name}{"\\t"}{.port}{"\\n"}{end}',
  "{range .spec.grid[*]}({range [*]}{@};{end}){end}",
  "{range .spec.empty[*]}x{end}y",
  "{'}'} } {1} {true}",
];

/** Each fails, in kubectl's words unless those would show a value. */
const FAULTY = [
  ["{.metadata.none}", "none is not found"],
  ["{.metadata.name.deeper}", "deeper is not found"],
  ["{.spec.ports[3]}", "array index out of bounds: index 3, length 3"],
  ["{.spec.ports[2:1]}", "starting index 2 is greater than ending index 1"],
  ["{.spec.ports[::0]}", "step must be > 0"],
  ["{.metadata[0]}", "map[string]interface {} is not array or slice"],
  ["{.spec.ports[?(@.port=='80')]}", "incompatible types for comparison"],
  ["{.spec.ids[?(@.id<9223372036854775808)]}", "incompatible types for comparison"],
  ["{.spec.ids[?(@.id==5.0)]}", "incompatible types for comparison"],
  ["{.spec.beyond[?(@.id>5)]}", "incompatible types for comparison"],
  ["{.spec.ids[2].id[0]}", "int64 is not array or slice"],
  ["{.spec.ports[?(@.port=80)]}", "unrecognized filter operator ="],
  ["{.spec.ports[?(@.none==1)]}", "none is not found"],
  ["{.spec.one[?(@.a==1)]}", "is not array or slice and cannot be filtered"],
  ["{.spec.ports[x]}", "invalid array index x"],
  ["{.spec.ports[0}", "unterminated array"],
  ["{.metadata.name", "unclosed action"],
  ["{metadata}", "unrecognized identifier metadata"],
  ["{end}", "not in range, nothing to end"],
  ["{'open}", "unterminated quoted string"],
  ["{%}", "unrecognized character in action: U+0025 '%'"],
] as const;

const ours = (template: string) => render(parseTemplate(splitAtBraces(template)), object, { budget: new Budget() });

function kubectl(template: string) {
  const edit = ["patch", "--local", "--filename=-", "--type=merge", "--patch={}"];
  const print = ["--allow-missing-template-keys=false", `--output=jsonpath=${template}`];
  const { kubectl: program, kubeconfig } = inject("cluster");
  return spawnSync(program, ["--kubeconfig", kubeconfig, ...edit, ...print], {
    input: stringifyJson(object),
    encoding: "utf8",
  });
}

test("sound expressions print what kubectl prints", () => {
  const { stdout, stderr } = kubectl(SOUND.join("¶"));
  expect(stderr).toBe("");
  const theirs = stdout.split("¶");
  expect(SOUND.map((template) => [template, ours(template)])).toEqual(
    SOUND.map((template, index) => [template, theirs[index]]),
  );
});

test.for(FAULTY)("%s fails as in kubectl", ([template, message]) => {
  expect(kubectl(template)).toMatchObject({ status: 1, stderr: expect.stringContaining(message) });
  expect(() => ours(template)).toThrow(message);
});
