import semver from 'semver';

/** The trace store pages with exclusive ranges, which came in 6.2. BullMQ also warns of anything older. */
const OLDEST_VERSION = '6.2.0';

export function infoField(info: string, name: string): string | undefined {
  return new RegExp(`^${name}:(\\S*)`, 'm').exec(info)?.[1];
}

/** Why a server with this `INFO` is too old or could lose a lock that is still in use, if either is so. */
export function unfitness(info: string, viaSentinel: boolean): string | undefined {
  const field = (name: string): string | undefined => infoField(info, name);
  const version = semver.coerce(field('redis_version'));
  if (version && semver.lt(version, OLDEST_VERSION)) {
    return `its version is ${version.version}, and Troupe needs ${OLDEST_VERSION} or later`;
  }
  const policy = field('maxmemory_policy');
  if (policy !== undefined && policy !== 'noeviction') {
    return `its maxmemory-policy is ${policy}, and eviction could drop a lock or a queue: set it to noeviction`;
  }
  if (field('cluster_enabled') === '1') return 'Redis Cluster is not supported: use one server, or Sentinel';
  if (!field('run_id')) return 'its INFO has no run_id, by which Troupe tells one server from another';
  // A master reports this count only while min-replicas-to-write is in force.
  if (viaSentinel && field('role') === 'master' && field('min_slaves_good_slaves') === undefined) {
    return 'under Sentinel, min-replicas-to-write must be at least 1, or a master that is cut off would go on renewing locks';
  }
  return undefined;
}
