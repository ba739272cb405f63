/** An index in this array is part of the stored format. */
export const TIMER_DOMAINS = ['event', 'processing', 'expiry'] as const

/** An `expiry` timer schedules the TTL cleanup of a key. */
export type TimerDomain = (typeof TIMER_DOMAINS)[number]
