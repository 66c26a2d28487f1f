/** One of the faults that an API server lists when it refuses a request. */
export interface StatusCause {
  /** A path such as `spec.ports[0].name`. It is empty if the fault is not one field's. */
  readonly field: string;
  /** Such as `FieldValueInvalid`. An admission policy gives none. */
  readonly reason: string;
}
