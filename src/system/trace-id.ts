/** Whether the text could be a trace's id, or enough of its start. A cluster's name may look like one too. */
export const isTraceId = (text: string): boolean => /^[0-9a-f]{6,32}$/i.test(text);

/** Whether a search for `text` names the trace by its id. */
export const namesTrace = (text: string, id: string): boolean => isTraceId(text) && id.startsWith(text.toLowerCase());
