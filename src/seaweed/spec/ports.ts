export const MASTER_PORT = 9333;
export const VOLUME_PORT = 8444;
export const FILER_PORT = 8888;
export const S3_PORT = 8333;
export const ICEBERG_PORT = 8181;
export const ADMIN_PORT = 23_646;
export const SFTP_PORT = 2222;
/** weed serves gRPC this far above its HTTP port. */
export const GRPC_OFFSET = 10_000;
