import { copyValue } from '../../state/codec/index.ts'

/**
 * Returns a deep copy, which isolates the record from later modification as a real connector's encoding does. A value
 * that cannot be copied, such as a class instance, is valid for a source or a sink, and is returned as it is.
 */
export function cloneRecord<T>(value: T): T {
  try {
    return copyValue(value)
  } catch {
    return value
  }
}
