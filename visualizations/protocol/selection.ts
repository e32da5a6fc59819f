import type { ObjectDetails } from "./object-details.ts";

/** The most objects that can be selected at once. */
export const MOST_SELECTED = 500;

/** One object, told by its UID from any other that has had its name. */
export interface SelectedObject {
  name: string;
  namespace?: string | undefined;
  uid: string;
}

/** Asks how the selected objects are now, before they are sent a `command` or, with none, paused or resumed. */
export interface SelectionRequest {
  kind: string;
  objects: SelectedObject[];
  command?: string | undefined;
}

export interface ReviewedObject extends SelectedObject {
  /** Why nothing will be sent to it. */
  obstacle?: string | undefined;
  /** The object to which a command is pinned. It has its spec and status only if the command has pinned fields. */
  details?: ObjectDetails | undefined;
}

export interface PauseRequest extends SelectedObject {
  kind: string;
  paused: boolean;
}
