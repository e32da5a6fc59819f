import { defineController, Secret } from "kubactor";
import { machine as password } from "./password/machine.ts";
import { Password } from "./password/resource.ts";
import { projection } from "./status.ts";

export default [defineController({ resource: Password, machine: password, owns: [Secret], projection })];
