import { isSecured, settingsOf } from '../security/settings.js';
import { FILER_PORT } from '../spec/ports.js';
import type { ValidSeaweed } from '../spec/schema.js';
import { addressOf, mastersOf, quoted, weedOf } from './command.js';
import { weedShell } from './jobs.js';

// The shell scripts that save and load a filer's metadata. Either can be killed at any point and run again. The Job's
// deadline bounds the waits whose length depends on the number of files.

/** Where the Jobs mount the claim. Each save has a directory in it, named by its id. */
export const SAVE_PATH = '/save';
/** Exists once the save is complete and follows every change. */
export const READY_FILE = '/tmp/following';

/** How many times in a row, a second apart, a filer has to be silent to count as stopped. */
const SILENT_PROBES = 3;
/** How many times, a second apart, a script checks for something that should happen immediately. */
const CHECKS = 10;
/** Matches only errors from commands. weed also logs an error whenever a master restarts, as on an image change. */
const FAILURES = '/^(> )*(error: |unknown command|flag provided but not defined)/';
const FILER_CONF = '/etc/seaweedfs/filer.conf';

const addressesOf = (seaweed: ValidSeaweed, ordinals: readonly number[]): string[] =>
  ordinals.map((ordinal) => addressOf(seaweed, `${seaweed.name}-filer`, ordinal, FILER_PORT));

/** Whether a filer answers, and has a path. A secured filer may want a token, which wget cannot make. */
function servesOf(seaweed: ValidSeaweed): string {
  const get = 'wget -q -t 1 -T 3 -O /dev/null';
  if (!isSecured(seaweed.security ?? settingsOf(seaweed.spec))) return `serves() { ${get} "http://$1$2?limit=1"; }`;
  return `serves() { ${get} "http://$1/healthz" && { [ $2 = / ] || on $1 "fs.meta.cat $2" > /dev/null; }; }`;
}

function functionsOf(seaweed: ValidSeaweed): string {
  return `
fail() { echo "error: $1"; exit 1; }
${servesOf(seaweed)}
on() { at=$1; shift; ${weedShell(seaweed, '"$@"', '-filer="$at"', FAILURES)}; }
soon() { tries=${CHECKS}; until "$@"; do tries=$((tries - 1)); [ $tries -gt 0 ] || return 1; sleep 1; done; }
child=
trap '[ -z "$child" ] || kill -9 $child 2>/dev/null; sync' EXIT
trap 'exit 1' TERM`;
}

/**
 * Copies the entries of these filers into one store, then follows the first until it stops, so that what is written
 * up to its last moment is saved too. `fs.meta.save` would miss whatever came after it.
 */
export function saveScriptOf(seaweed: ValidSeaweed, id: string, ordinals: readonly number[]): string {
  const addresses = addressesOf(seaweed, ordinals);
  const marker = `/.troupe-save-${id}`;
  return `${functionsOf(seaweed)}
check() { kill -0 $child 2>/dev/null || fail "cannot copy from $filer: $(grep -v '^[-+~] ' log | tail -n 1)"; }
await() { until grep -q -e "$1" log; do check; soon serves $filer / || fail "$filer does not answer"; sleep 1; done; }
follow() {
  [ -z "$child" ] || { kill -9 $child; wait $child || :; }
  filer=$1
  : > log
  ${weedOf(seaweed)} -logtostderr=true filer.meta.backup -config=filer.toml -filer=$filer $2 >> log 2>&1 &
  child=$!
  await '^I.* streaming from '
  # The copy has caught up when it shows a change that is made now.
  on $filer ${quoted(`fs.mkdir ${marker}`)} ${quoted(`fs.rm -r ${marker}`)}
  await ${quoted(`^- ${marker}`)}
}
mkdir -p ${quoted(`${SAVE_PATH}/${id}`)}
cd ${quoted(`${SAVE_PATH}/${id}`)}
printf '[leveldb2]\\nenabled = true\\ndir = "store"\\n' > filer.toml
# A complete copy may be all that is left of a filer that has restarted since, so it is only brought up to date.
if [ -e complete ]; then follow ${addresses[0] ?? ''}; else rm -rf store; fi
for address in ${addresses.toReversed().join(' ')}; do follow $address -restart; done
sync
touch complete
for earlier in ${SAVE_PATH}/*/filer.toml; do [ $earlier -ef filer.toml ] || rm -rf "\${earlier%/*}"; done
touch ${READY_FILE}
echo "saved, and following $filer"
silent=0
while [ $silent -lt ${SILENT_PROBES} ]; do
  sleep 1
  check
  if serves $filer /; then silent=0; else silent=$((silent + 1)); fi
done`;
}

/** Serves the saved store from a filer of its own, which no other filer follows, and loads it into these filers. */
export function loadScriptOf(seaweed: ValidSeaweed, id: string, ordinals: readonly number[]): string {
  const [first = '', ...others] = addressesOf(seaweed, ordinals);
  const aside = `${FILER_CONF}.${id}`;
  return `${functionsOf(seaweed)}
saved=127.0.0.1:${FILER_PORT}
count() { on $1 'fs.meta.save -o /dev/null /' | awk '/total [0-9]+ directories/ { n = $(NF - 1) } END { print n }'; }
# fs.meta.load can lose the error of a file. The save is counted last, because entries with a TTL expire meanwhile.
has_all() { has=$(count $1); wants=$(count $saved); [ -n "$has" ] && [ -n "$wants" ] && [ $has -ge $wants ]; }
load() {
  # fs.meta.load returns before its last files are stored, and the second command keeps the shell open for them.
  on $1 'fs.meta.load -v=false -concurrency=8 entries.gz' 'fs.meta.save -o /dev/null /'
  soon has_all $1 || fail "$1 has \${has:-no} files of \${wants:-those saved}"
}
[ -e ${quoted(`${SAVE_PATH}/${id}/complete`)} ] || fail 'the claim holds no complete save'
cd ${quoted(`${SAVE_PATH}/${id}`)}
${weedOf(seaweed)} -logtostderr=true filer -ip=127.0.0.1 -port=${FILER_PORT} -filerGroup=troupe-save -master=${mastersOf(seaweed)} > log 2>&1 &
child=$!
until serves $saved /; do kill -0 $child 2>/dev/null || fail "cannot open the save: $(grep '^F' log | tail -n 1)"; sleep 1; done
# Its rules, such as readOnly and ttl, would apply to the entries that are loaded after it.
if serves $saved ${FILER_CONF}; then on $saved ${quoted(`fs.mv ${FILER_CONF} ${aside}`)}; fi
on $saved 'fs.meta.save -o entries.gz /'
load ${first}
# Filers copy each other's changes, so the others seldom need a load of their own.
for address in ${others.join(' ')}; do soon has_all $address || load $address; done
if serves $saved ${quoted(aside)}; then
  restore() { on $1 ${quoted(`fs.mv ${aside} ${FILER_CONF}`)}; }
  restore ${first}
  for address in ${others.join(' ')}; do soon serves $address ${FILER_CONF} || restore $address; done
fi
rm entries.gz`;
}
