import { createContext } from 'preact';
import { useContext, useMemo, useState } from 'preact/hooks';
import type { AddonColumn, Rights, RolloutDetail } from '../../src/api/console/wire.js';
import type { OpenDialog } from '../model/actions.js';
import { type Loaded, read, usePolled, useSettled } from './api.js';
import { type Params, withQuery } from './route.js';

/** What the buttons and the dialogs of one add-on share. */
export interface AddonControls {
  readonly addon: string;
  /** Absent until the hub has been asked. */
  readonly rights: Rights | undefined;
  readonly dialog: OpenDialog | undefined;
  readonly open: (dialog: OpenDialog | undefined) => void;
  /** Changes whenever what was read about the add-on may be out of date. */
  readonly when: unknown;
  readonly refresh: () => void;
}

export const Controls = createContext<AddonControls>(undefined as never);

const rightsPath = (addon: string): string => `api/rollouts/${addon}/rights`;

export const readRights = (addon: string): Promise<Rights> => read(rightsPath(addon));

/** If the hub cannot be asked, the viewer may still try: the action itself is authorized. */
const UNKNOWN: Rights = {};

export function useControls(addon: AddonColumn): AddonControls {
  const [dialog, open] = useState<OpenDialog>();
  const [refreshes, setRefreshes] = useState(0);
  const settled = useSettled(addon, 200);
  const { value, failure } = usePolled<Rights>(rightsPath(addon.name), { when: refreshes });
  const when = useMemo(() => [settled, refreshes], [settled, refreshes]);
  const refresh = (): void => setRefreshes((count) => count + 1);
  return { addon: addon.name, rights: value ?? (failure && UNKNOWN), dialog, open, when, refresh };
}

/** The add-on as it is now. `undo` says which undo it is to be read for. */
export function useRollout(undo: Params = {}): Loaded<RolloutDetail> {
  const { addon, when } = useContext(Controls);
  return usePolled(withQuery(`api/rollouts/${addon}`, undo), { when });
}
