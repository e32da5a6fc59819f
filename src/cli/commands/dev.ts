import { once } from "node:events";
import { basename, dirname, relative } from "node:path";
import { watch } from "chokidar";
import { concatMap, debounceTime, Subject } from "rxjs";
import type { Serving } from "../../../visualizations/server/serve.ts";
import { Client } from "../../kube/client/client.ts";
import { connect } from "../../kube/transport/connect.ts";
import { realEnvironment } from "../../kube/time.ts";
import { messageOf } from "../../resource/errors.ts";
import type { Manifest } from "../../resource/crd/admission-policy.ts";
import type { DevSetUp } from "../../runtime/operator.ts";
import { type LocalControlPlane, startControlPlane } from "../../testing/control-plane/control-plane.ts";
import { pathOf, provideProgram } from "../../testing/control-plane/program.ts";
import { WorkerProcess } from "../dev/worker-process.ts";
import { serveVisualizer } from "../dev/visualizer.ts";
import { ExampleFiles } from "../dev/example-files.ts";
import { SOURCE } from "../dev/locate-error.ts";
import { applyExamples, installCrds } from "../dev/examples.ts";
import { exampleFolderOf, MANIFEST, listManifestFiles } from "../manifest-files.ts";
import type { LoadedModule } from "../load.ts";
import { readFlags } from "../flags/operator.ts";
import { abortOnSignal, print, quoteForShell, whenAborted } from "../terminal.ts";

/** Milliseconds to wait for further changes after an edit, since editors save a file in several steps. */
const EDIT_DEBOUNCE = 150;

/**
 * `kubactor dev`: starts a local control plane, the visualizer and the controllers, and reloads the controllers on each
 * edit. `args` are the command's own arguments, which are passed on to the worker process.
 */
export async function dev(
  modules: readonly LoadedModule[],
  args: readonly string[],
  flags: { inspectPort: number; workloads: boolean },
): Promise<void> {
  const signal = abortOnSignal();
  const { workloads } = flags;
  const plane = await startControlPlane({ onProgress: print, signal, workloads }).catch((error: unknown) => {
    if (!signal.aborted) throw error;
  });
  if (!plane) return;
  if (workloads) print("Pods become ready and Jobs succeed, but nothing runs in them. --no-workloads turns this off.");
  const setUps: DevSetUp[] = [];
  const worker = new WorkerProcess(plane, () => [...args, ...setUps.flatMap((setUp) => setUp.flags ?? [])]);
  let visualizer: Serving | undefined;
  try {
    const connection = await connect({ kubeconfig: plane.kubeconfig });
    const client = new Client(connection, realEnvironment());
    const examples = new ExampleFiles(client);
    visualizer = await serveVisualizer(connection, worker, examples, flags.inspectPort);
    const provide = (program: string, condaPackage: string): Promise<boolean> =>
      provideProgram(program, condaPackage, { env: process.env, signal, onProgress: print });
    for (const { operator } of modules) {
      const options = operator.dev && operator.options ? readFlags(operator.options, flags) : {};
      setUps.push((await operator.dev?.({ options, connection, provide })) ?? {});
    }
    const providedExamples = setUps.flatMap(({ examples = [] }) => examples);
    await installCrds(
      client,
      setUps.flatMap(({ crds = [] }) => crds),
    );
    const serving = runAndWatch(
      modules,
      providedExamples,
      { plane, client, worker, examples, url: visualizer.url },
      signal,
    );
    const died = plane.exited.then((error) => Promise.reject(error));
    await Promise.race([serving, died, whenAborted(signal)]);
  } finally {
    await visualizer?.close();
    await worker.close();
    for (const { stop } of setUps) await stop?.();
    await plane.stop();
  }
}

interface DevParts {
  plane: LocalControlPlane;
  client: Client;
  worker: WorkerProcess;
  examples: ExampleFiles;
  url: string;
}

/** Starts the controllers, applies the examples, and reacts to edits until the signal is aborted. */
async function runAndWatch(
  modules: readonly LoadedModule[],
  providedExamples: readonly (Manifest | string)[],
  { plane, client, worker, examples, url }: DevParts,
  signal: AbortSignal,
): Promise<void> {
  const exampleFolders = modules.map(exampleFolderOf);
  if (!(await worker.restart())) throw new Error("The controllers did not start.");
  await applyExamples(client, providedExamples);
  for (const file of exampleFolders.flatMap(listManifestFiles)) examples.markSaved(file);
  await examples.apply({ afterReload: false });

  // Source and examples share one queue, so that an example is applied after the CRD that was saved with it.
  let hasSourceChanged = false;
  const edits = new Subject<void>();
  edits
    .pipe(
      debounceTime(EDIT_DEBOUNCE),
      concatMap(async () => {
        const reloads = hasSourceChanged;
        hasSourceChanged = false;
        if (reloads) print("Reloading…");
        const afterReload = reloads && (await worker.restart());
        if (signal.aborted) return;
        if (reloads && !afterReload) print("Waiting for the next edit.");
        await examples.apply({ afterReload });
      }),
    )
    .subscribe();
  const folders = modules.filter(({ builtIn }) => !builtIn).map(({ folder }) => folder);
  const ignored = (path: string): boolean => !folders.includes(path) && /^(\..+|node_modules)$/.test(basename(path));
  // A file that is being saved is empty for a moment.
  const awaitWriteFinish = { stabilityThreshold: EDIT_DEBOUNCE, pollInterval: 25 };
  const watcher = watch(folders, { ignored, ignoreInitial: true, depth: 4, awaitWriteFinish })
    .on("all", (event, path) => {
      if (SOURCE.test(path)) hasSourceChanged = true;
      else if (!MANIFEST.test(path) || !exampleFolders.includes(dirname(path))) return;
      else if (event === "unlink") examples.forget(path);
      else examples.markSaved(path);
      edits.next();
    })
    .on("error", (error) => print(`Cannot watch for edits: ${messageOf(error)}`));
  if (folders.length > 0) await once(watcher, "ready");

  print(formatReadyMessage(plane, folders, url));
  await whenAborted(signal);
  await watcher.close();
}

function formatReadyMessage(
  { kubeconfig, kubectl, collectsGarbage }: LocalControlPlane,
  watched: readonly string[],
  url: string,
): string {
  const onPath = kubectl && pathOf(process.env).includes(dirname(kubectl));
  const path = kubectl && !onPath ? ` PATH=${quoteForShell(dirname(kubectl))}:"$PATH"` : "";
  return [
    "",
    `Ready. The visualizer is at ${url}`,
    "To use this cluster, paste into another terminal:",
    "",
    `  export KUBECONFIG=${quoteForShell(kubeconfig)}${path}`,
    "",
    ...(collectsGarbage ? [] : ["It has no garbage collector, so children outlive their owners."]),
    ...watched.map((folder) => `An edit in ${relative(".", folder) || "this folder"} reloads the controllers.`),
    "Ctrl-C stops everything and discards the cluster.",
    "",
  ].join("\n");
}
