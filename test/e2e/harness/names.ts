// What the harness sets up, and the tests rely on.

export const NODE_NAME = 'node';
export const NODE_IP = '192.168.0.1';
export const POD_RANGE = '10.244.0.0/24';
export const SERVICE_RANGE = '10.96.0.0/16';
export const HUB_URL = `https://${NODE_IP}:6443`;
export const REGISTRY_PORT = 5000;
export const ADMIN_TOKEN = 'admin';

export const NAMESPACE = 'troupe-system';
export const TROUPE_HOST = `troupe.${NAMESPACE}.svc`;
export const TROUPE_URL = `https://${TROUPE_HOST}:8080`;

export const IMAGES = {
  troupe: 'troupe:e2e',
  /** A shell and the usual tools, `httpd` and `wget` among them. */
  busybox: 'busybox:1',
  /** The same files under another tag, to upgrade to. */
  busyboxNext: 'busybox:2',
  /** The registry answers that it has no such image, as it does for any other name. */
  missing: 'busybox:no-such-tag',
  redis: 'redis:e2e',
  seaweed: 'seaweedfs:e2e',
  /** The same files under another tag, to upgrade to. */
  seaweedNext: 'seaweedfs:e2e-next',
  pause: 'pause:e2e',
} as const;

/** Names the folder of a run, for the tests. */
export const FOLDER_VARIABLE = 'E2E_FOLDER';
