import { Secret } from "kubactor";
import { explore } from "kubactor/testing";
import { expect, test } from "vitest";
import secretgen from "../../../machines/secretgen/index.ts";
import { Password } from "../../../machines/secretgen/password/resource.ts";

test("a Password's value never changes, whatever happens to the controller or to status", async () => {
  await explore(
    secretgen,
    async (cluster) => {
      let value: string | undefined;
      cluster.invariant("a value is generated once", ({ get }) => {
        const now = get(Secret, "db")?.data?.password;
        const isKept = !value || !now || now === value;
        value = now;
        return isKept;
      });
      await cluster.create(Password, { metadata: { name: "db" }, spec: { length: 0 } });
      await cluster.edit(Password, "db", { spec: { length: 12 } });
      const first = await cluster.until(Secret, "db", () => true);
      await cluster.edit(Password, "db", { spec: { length: 20 } });
      await cluster.restart();
      expect((await cluster.get(Secret, "db"))?.metadata.uid).toBe(first.metadata.uid);

      await cluster.delete(Secret, "db");
      expect(atob((await cluster.get(Secret, "db"))?.data?.password ?? "")).toHaveLength(20);
    },
    { volatile: ["Secret.data.password"], combined: 20 },
  );
});
