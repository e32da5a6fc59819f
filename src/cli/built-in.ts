/** The folders of `machines/`. */
export const BUILT_IN: readonly string[] = ["website", "terraform", "secretgen", "ansible", "endpoints", "game"];
