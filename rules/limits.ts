// The limits that bound the time and memory of a rule. docs/alert-rules.md lists them.

/** The length of a rule as JSON text. */
export const MAX_RULE_LENGTH = 1_000_000
/** The length of a rule id, a field path or a label's name. */
export const MAX_NAME_LENGTH = 1000
/** The number of fields in a `match` or a `groupBy`. */
export const MAX_FIELD_COUNT = 32
/** The length of `labels` as JSON text, which every alert repeats. */
export const MAX_LABELS_LENGTH = 16_384
/** The length of a group's values, which an alert's key and value both repeat. It keeps an alert below Kafka's 1 MB. */
export const MAX_GROUP_LENGTH = 32_768
/** 100 years. */
export const MAX_DURATION_MS = 36_525 * 86_400_000
/** `window / resolution`. */
export const MAX_SLICE_COUNT = 100_000
/** The steps that a record matches are stored as the bits of an integer. */
export const MAX_STEP_COUNT = 30
/** The partial matches of one group, for a sequence whose last step is absent. */
export const MAX_PENDING_SEQUENCES = 10_000

export const MAX_EXPRESSION_LENGTH = 10_000
export const MAX_EXPRESSION_NODES = 1000
export const MAX_EXPRESSION_DEPTH = 50
/** The steps of one evaluation. A step is one node within a macro, one list element, or 8 characters. */
export const MAX_EXPRESSION_COST = 1_000_000
export const MAX_PATTERN_LENGTH = 1000
/** The instructions of all compiled regular expressions of one expression. */
export const MAX_PATTERN_INSTRUCTIONS = 5000
