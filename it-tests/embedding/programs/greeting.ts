/** A singleton that a program sets before it starts a job. */
export const settings: { greeting?: string } = {}
