export const isLoopback = (host: string): boolean => /^(localhost|127(\.\d+){3}|::1|\[::1\])$/.test(host);

/** Whether it is the name of a Service, which only that cluster's DNS knows. */
export const isServiceName = (host: string): boolean =>
  /^kubernetes(\.default)?$|\.svc(\.cluster\.local)?\.?$/.test(host);
