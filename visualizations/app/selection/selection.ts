import { useState } from "preact/hooks";
import { MOST_SELECTED, type SelectedObject } from "../../protocol/selection.ts";

/** The objects whose boxes are ticked. They stay selected when the page or a filter changes. */
export interface Selection {
  objects: SelectedObject[];
  has(object: SelectedObject): boolean;
  /** Selects no more than `MOST_SELECTED` in all. */
  set(objects: readonly SelectedObject[], isSelected: boolean): void;
}

export function useSelection(): Selection {
  const [byUid, setByUid] = useState<ReadonlyMap<string, SelectedObject>>(new Map());
  return {
    objects: [...byUid.values()],
    has: ({ uid }) => byUid.has(uid),
    set: (objects, isSelected) =>
      setByUid((before) => {
        const after = new Map(before);
        for (const { name, namespace, uid } of objects) {
          if (!isSelected) after.delete(uid);
          else if (after.size < MOST_SELECTED) after.set(uid, { name, namespace, uid });
        }
        return after;
      }),
  };
}
