/** The names of the built-in controllers, each of which is a folder of `machines/`. */
export const BUILT_IN: readonly string[] = ["website", "terraform", "secretgen", "ansible", "endpoints", "game"];
