import type { JSX } from "preact";
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { Icon } from "./components.tsx";

const BRIEF_LIFE = 8000;

export interface Notice {
  tone: "good" | "bad";
  text: string;
  /** It stays until it is dismissed. Any other goes after some seconds, or when the next one comes. */
  stays?: boolean;
}

let deliver: ((notice: Notice) => void) | undefined;

/** Tells the user the outcome of something that they did, whichever view or dialog is open by now. */
export function notify(notice: Notice): void {
  deliver?.(notice);
}

/** Shows what `notify` is given. The page has one of these. */
export function Notices(): JSX.Element {
  const list = useRef<HTMLDivElement>(null);
  const [notices, setNotices] = useState<Notice[]>([]);
  const dismiss = (notice: Notice): void => setNotices((all) => all.filter((other) => other !== notice));
  useEffect(() => {
    deliver = (notice) => {
      setNotices((all) => [...all.filter(({ stays }) => stays), notice]);
      if (!notice.stays) setTimeout(() => dismiss(notice), BRIEF_LIFE);
    };
  }, []);
  // Only a popover that was shown later lies above a modal dialog. A browser with no popovers shows it below.
  useLayoutEffect(() => {
    list.current?.togglePopover?.(false);
    list.current?.togglePopover?.(true);
  }, [notices]);

  return (
    <div ref={list} class="notices" popover="manual" role="status">
      {notices.map((notice) => (
        <p class={`toast ${notice.tone}`}>
          <Icon name={notice.tone === "good" ? "done" : "error"} />
          {notice.text}
          {notice.stays && (
            <button type="button" class="button push" onClick={() => dismiss(notice)}>
              Dismiss
            </button>
          )}
        </p>
      ))}
    </div>
  );
}
