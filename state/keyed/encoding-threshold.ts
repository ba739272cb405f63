/** From this count on, a table's entries are encoded. Fewer cost the garbage collector little, and are faster as objects. */
export const MIN_ENCODED_ENTRIES = 32_768
