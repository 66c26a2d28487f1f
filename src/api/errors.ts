import { z } from 'zod';
import { ApiError } from '../kube/api.js';
import { InvalidField } from '../resources/selectors.js';

const STATUSES = {
  BadRequest: 400,
  Unauthorized: 401,
  PermissionDenied: 403,
  NotFound: 404,
  ActionNotAvailable: 404,
  MethodNotAllowed: 405,
  RequestTimeout: 408,
  Conflict: 409,
  AlreadyExists: 409,
  BodyTooLarge: 413,
  UnsupportedMediaType: 415,
  InvalidAction: 422,
  InvalidBodyContent: 422,
  InvalidFormat: 422,
  InvalidOption: 422,
  InvalidState: 422,
  InvalidType: 422,
  MaxLimitExceeded: 422,
  MinLimitExceeded: 422,
  MissingRequired: 422,
  NotUnique: 422,
  UnknownField: 422,
  UpgradeRequired: 426,
  TooManyRequests: 429,
  ServerError: 500,
  BadGateway: 502,
  ClusterUnavailable: 503,
  Unavailable: 503,
} as const;

export type ErrorCode = keyof typeof STATUSES;
export const ERROR_CODES = Object.keys(STATUSES);

interface Details {
  /** The field or parameter at fault. */
  readonly field?: string | undefined;
  readonly headers?: Readonly<Record<string, string>>;
  /** For the log. The client never sees it. */
  readonly cause?: unknown;
}

const LONGEST_MESSAGE = 2000;

/** An answer other than success. The client sees the message. */
export class HttpError extends Error {
  readonly status: number;
  readonly field: string | undefined;
  readonly headers: Readonly<Record<string, string>>;

  constructor(
    readonly code: ErrorCode,
    message: string,
    { field, headers, cause }: Details = {},
  ) {
    super(message.slice(0, LONGEST_MESSAGE), { cause });
    this.status = STATUSES[code];
    this.field = field?.slice(0, LONGEST_MESSAGE);
    this.headers = { ...(code === 'Unauthorized' && { 'www-authenticate': 'Bearer realm="troupe"' }), ...headers };
  }

  get body(): object {
    return { type: 'error', status: this.status, code: this.code, message: this.message, fieldName: this.field };
  }
}

export function invalid(code: ErrorCode, field: string, problem: string): HttpError {
  return new HttpError(code, `${field}: ${problem}`, { field });
}

const BY_CAUSE: Readonly<Record<string, ErrorCode>> = {
  FieldValueRequired: 'MissingRequired',
  FieldValueNotSupported: 'InvalidOption',
  FieldValueTypeInvalid: 'InvalidType',
  FieldValueDuplicate: 'NotUnique',
  FieldValueTooLong: 'MaxLimitExceeded',
  FieldValueTooMany: 'MaxLimitExceeded',
};
const BY_STATUS: Readonly<Record<number, ErrorCode>> = {
  400: 'InvalidBodyContent',
  403: 'PermissionDenied',
  404: 'NotFound',
  405: 'MethodNotAllowed',
  409: 'Conflict',
  413: 'BodyTooLarge',
  429: 'TooManyRequests',
};

function fromHub(error: ApiError): HttpError {
  const { code, message, reason, causes } = error;
  const fault = causes.find(({ field }) => field);
  if (reason === 'AlreadyExists') return new HttpError('AlreadyExists', message, { field: 'metadata.name' });
  if (code === 422) {
    return new HttpError(BY_CAUSE[fault?.reason ?? ''] ?? 'InvalidFormat', message, { field: fault?.field });
  }
  // Strict decoding names its fields only in prose.
  const unknown = code === 400 ? /unknown field "([^"]+)"/.exec(message)?.[1] : undefined;
  if (unknown) return invalid('UnknownField', unknown, 'the schema has no such field');
  const known = BY_STATUS[code];
  // A 401 is about Troupe's own credentials, and must not sign the caller out.
  return known ? new HttpError(known, message) : new HttpError('Unavailable', `the hub: ${message}`, { cause: error });
}

const BY_ISSUE: Readonly<Record<string, ErrorCode>> = {
  invalid_type: 'InvalidType',
  invalid_value: 'InvalidOption',
  too_big: 'MaxLimitExceeded',
  too_small: 'MinLimitExceeded',
};

/** What a client sent, if it fits the schema. Otherwise it throws a 422 that names the field. */
export function parseInput<T>(schema: z.ZodType<T>, input: unknown): T {
  const { data, error } = schema.safeParse(input, { reportInput: true });
  const [issue] = error?.issues ?? [];
  if (!issue) return data as T;
  if (issue.code === 'unrecognized_keys') {
    const field = z.core.toDotPath([...issue.path, ...issue.keys.slice(0, 1)]);
    throw invalid('UnknownField', field, 'the schema has no such field');
  }
  const field = z.core.toDotPath(issue.path);
  if (!field) throw new HttpError('InvalidBodyContent', `the body is not usable: ${issue.message}`);
  if (issue.input === undefined) throw invalid('MissingRequired', field, 'it is required');
  throw invalid(BY_ISSUE[issue.code] ?? 'InvalidFormat', field, issue.message);
}

/** What the client is told. An error that nobody meant for them may hold anything, so it goes only to the log. */
export function httpErrorOf(error: unknown): HttpError {
  if (error instanceof HttpError) return error;
  if (error instanceof ApiError) return fromHub(error);
  if (error instanceof InvalidField) return new HttpError('InvalidFormat', error.message, { field: error.field });
  return new HttpError('ServerError', "the request failed, and the replica's log says why", { cause: error });
}
