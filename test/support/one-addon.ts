/** As much of a hub as the controls use: it holds one add-on, and merges annotations into it. */
export function hubHolding(addon) {
  const hub = {
    addon,
    discover: async () => ({}),
    get: async () => hub.addon,
    async patch(_kind, { metadata }, { metadata: { annotations } }) {
      const merged = Object.entries({ ...metadata.annotations, ...annotations }).filter(([, value]) => value !== null);
      hub.addon = { ...hub.addon, metadata: { ...metadata, annotations: Object.fromEntries(merged) } };
    },
  };
  return hub;
}
