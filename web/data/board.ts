/** Where Bull Board lists the queues, relative to its page. */
export const LISTING_PATH = 'api/queues';

/** The event by which Bull Board's frame tells the console that it could not. */
export const LISTING_FAILED = 'troupe-listing-failed';
