export interface RepositoryAccess {
  readonly username?: string | undefined;
  readonly password?: string | undefined;
  /** In PEM. */
  readonly certificateAuthority?: string | undefined;
}

export interface PullRequest {
  readonly repository: string;
  readonly chart: string;
  readonly version: string;
  readonly plainHttp: boolean;
  readonly access: RepositoryAccess;
}

export interface TemplateRequest {
  /** The packaged chart, in base64. */
  readonly archive: { readonly digest: string; readonly content: string };
  readonly releaseName: string;
  readonly namespace: string;
  readonly values: object;
  /** Helm has a default. */
  readonly kubeVersion: string | undefined;
  /** Each is `GROUP/VERSION` or `GROUP/VERSION/KIND`. */
  readonly apiVersions: readonly string[];
}

/** The message is Helm's own reason, which may quote the values that it was given. */
export class HelmFailure extends Error {
  constructor(
    /** Helm `refused` the input, `exceeded` a limit on it, or was `unavailable`, which says nothing of the input. */
    readonly kind: 'refused' | 'exceeded' | 'unavailable',
    message: string,
  ) {
    super(message);
  }
}

/**
 * The `helm` program.
 *
 * Guarantees: it has no credentials for any cluster; no value or password is on its command line; each call has a limit
 * on time, memory and output, and rejects with `HelmFailure`; it is stopped when the signal aborts.
 */
export interface Helm {
  /** Resolves with the packaged chart. */
  pull(request: PullRequest, signal: AbortSignal): Promise<Buffer>;
  /** Resolves with YAML documents: `crds/`, the templates and the hooks. */
  template(request: TemplateRequest, signal: AbortSignal): Promise<string>;
}
