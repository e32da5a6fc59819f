import { fetchFiles } from "./conda.ts";

/** Helm 3 applies a release with patches of its own, and Helm 4 with a server-side apply. */
export const HELM_VERSIONS = [3, 4];

export const fetchHelm = (version: number) => fetchFiles([`kubernetes-helm=${version}`], ["bin/helm"]);
