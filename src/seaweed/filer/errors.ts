/** They are fit to be the reasons of conditions. */
export type UnreachableReason =
  | 'NoReadyFiler'
  | 'FilerMigrating'
  /** Troupe lacks a right, such as `pods/portforward`. */
  | 'Forbidden'
  /** The pod's `security.toml` or certificate cannot be found or read. */
  | 'SecurityConfigUnusable'
  | 'TLSFailed'
  | 'TokenRejected'
  /** The filer does not have the service. */
  | 'WeedTooOld'
  | 'ConnectionFailed';

/** There is no answer from the filer, so nothing is known, not even whether a write was made. Any call may throw it. */
export class FilerUnreachable extends Error {
  constructor(
    readonly reason: UnreachableReason,
    message: string,
  ) {
    super(message);
  }
}

export type RefusalCode = 'NotFound' | 'AlreadyExists' | 'InvalidArgument' | 'FailedPrecondition' | 'Failed';

/** The filer answered, and refused one call. The message has weed's words, without any key. */
export class FilerRefusal extends Error {
  constructor(
    readonly code: RefusalCode,
    message: string,
  ) {
    super(message);
  }
}

/** For `.catch`. */
export function ignoringAbsence(error: unknown): undefined {
  if (error instanceof FilerRefusal && error.code === 'NotFound') return undefined;
  throw error;
}
