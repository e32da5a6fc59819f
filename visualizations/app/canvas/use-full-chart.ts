import { useEffect, useState } from "preact/hooks";
import type { ChartAnswer } from "../../protocol/chart.ts";
import { callApi, type LoadedChart } from "../api.ts";
import { formatQuery } from "../route.ts";

/** Fetches the layout of the full chart once it is `wanted`. Until it has arrived, there is no layout and no problem. */
export function useFullChart({ kind, outline }: LoadedChart, wanted: boolean): ChartAnswer {
  const [answer, setAnswer] = useState<ChartAnswer>({});
  useEffect(() => {
    let isCurrent = true;
    if (wanted) {
      void callApi<ChartAnswer>(`chart?${formatQuery({ kind: kind.id, detail: "true" })}`)
        .catch((error: Error) => ({ problem: error.message }))
        .then((found) => isCurrent && setAnswer(found));
    }
    return () => {
      isCurrent = false;
    };
  }, [outline, wanted]);
  return answer;
}
