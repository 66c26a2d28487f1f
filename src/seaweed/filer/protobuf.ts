import {
  create,
  createFileRegistry,
  type DescMessage,
  fromBinary,
  type Message,
  type MessageInitShape,
  toBinary,
} from '@bufbuild/protobuf';
import {
  FieldDescriptorProto_Label as Label,
  FieldDescriptorProto_Type as Scalar,
  FileDescriptorProtoSchema,
} from '@bufbuild/protobuf/wkt';

// Declares protobuf messages in TypeScript, so that no code has to be generated. Only the numbers and types of fields
// matter on the wire. A field that is not declared is kept, and is written back as it was read.

type FileInit = Exclude<MessageInitShape<typeof FileDescriptorProtoSchema>, Message>;
type Definition = NonNullable<FileInit['messageType']>[number];

interface FieldType<T> {
  readonly descriptor: { readonly type: Scalar; readonly typeName?: string; readonly label?: Label };
  /** Of every message that it consists of. */
  readonly definitions: readonly Definition[];
  /** Never set. It only carries the type. */
  readonly value?: [T];
}

export interface MessageType<T> extends FieldType<T | undefined> {
  readonly schema: DescMessage;
}

export type ValueOf<M> = M extends FieldType<infer T> ? NonNullable<T> : never;
type Fields = Readonly<Record<string, readonly [number: number, type: FieldType<unknown>]>>;
type Shape<F extends Fields> = { readonly [K in keyof F]: F[K][1] extends FieldType<infer T> ? T : never };

const scalar = <T>(type: Scalar): FieldType<T> => ({ descriptor: { type }, definitions: [] });
export const string = scalar<string>(Scalar.STRING);
export const bytes = scalar<Uint8Array>(Scalar.BYTES);
export const bool = scalar<boolean>(Scalar.BOOL);
export const uint32 = scalar<number>(Scalar.UINT32);
export const int64 = scalar<bigint>(Scalar.INT64);
export const uint64 = scalar<bigint>(Scalar.UINT64);

/** On the wire, a map is a list too: of messages with the key in field 1 and the value in field 2. */
export function repeated<T>({ descriptor, definitions }: FieldType<T>): FieldType<readonly NonNullable<T>[]> {
  return { descriptor: { ...descriptor, label: Label.REPEATED }, definitions };
}

let messageCount = 0;

export function message<F extends Fields>(fields: F): MessageType<Shape<F>> {
  const name = `Message${++messageCount}`;
  const field = Object.entries(fields).map(([name, [number, { descriptor }]]) => ({ name, number, ...descriptor }));
  const parts = new Set(Object.values(fields).flatMap(([, type]) => type.definitions));
  const definitions = [...parts, { name, field }];
  const file = create(FileDescriptorProtoSchema, { name: 'weed.proto', syntax: 'proto3', messageType: definitions });
  const schema = createFileRegistry(file, () => undefined).getMessage(name) as DescMessage;
  return { descriptor: { type: Scalar.MESSAGE, typeName: `.${name}` }, definitions, schema };
}

export const Empty = message({});

/** A message with these fields. It takes the rest from `base`, including the fields that are not declared. */
export function build<T extends object>({ schema }: MessageType<T>, fields: Partial<T>, base?: T): T {
  return { ...(base ?? create(schema)), ...fields } as T;
}

export const encode = <T>({ schema }: MessageType<T>, value: T): Uint8Array => toBinary(schema, value as Message);
export const decode = <T>({ schema }: MessageType<T>, data: Uint8Array): T => fromBinary(schema, data) as T;

export interface Method<Request, Reply> {
  /** `PACKAGE.SERVICE/NAME`. */
  readonly path: string;
  readonly name: string;
  readonly request: MessageType<Request>;
  readonly reply: MessageType<Reply>;
}

export function method<Request, Reply>(
  path: string,
  request: MessageType<Request>,
  reply: MessageType<Reply>,
): Method<Request, Reply> {
  return { path, name: path.slice(path.indexOf('/') + 1), request, reply };
}
