// The console's types include this file, so it imports nothing.

/** What the author of an approval is shown. */
export interface HeldRemoval {
  readonly addon: string;
  /** What `approveRemoval` takes. */
  readonly id: string;
  readonly why: string;
  /** What to do instead of approving, if it was an accident. */
  readonly remedy: string;
  /** Those that the add-on would be removed from. */
  readonly clusters: readonly { readonly name: string; readonly keepsObjects: boolean }[];
  /** Those on which a revision would move the install away from its data, or prune most of it. */
  readonly revisions: readonly { readonly cluster: string; readonly why: string }[];
  /** Whether the add-on allows its data to be deleted. */
  readonly deletesData: boolean;
  /** False while the installs do not yet say that they are held: the approval would then cover another set. */
  readonly exact: boolean;
  /** How many installs the add-on has, held ones included. */
  readonly installs: number;
  /** Nothing goes until it is resumed. */
  readonly paused: boolean;
}
