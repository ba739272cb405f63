import { SchemaValidationError } from '../validation.ts'

// A decimal is encoded as an unscaled two's complement integer, and decoded to a string such as '-12.50'.

export const DECIMAL_TEXT = /^(-?)(\d+)(?:\.(\d+))?$/

export function decimalToText(bytes: Buffer, scale: number): string {
  const unscaled = BigInt.asIntN(bytes.length * 8, BigInt(`0x0${bytes.toString('hex')}`))
  const digits = String(unscaled < 0n ? -unscaled : unscaled).padStart(scale + 1, '0')
  const point = digits.length - scale
  return `${unscaled < 0n ? '-' : ''}${digits.slice(0, point)}${scale > 0 ? '.' : ''}${digits.slice(point)}`
}

/** Throws instead of rounding. Without `size`, the result has the minimum length. */
export function decimalToBytes(value: unknown, scale: number, precision = Infinity, size?: number): Buffer {
  const match = typeof value === 'string' && DECIMAL_TEXT.exec(value)
  if (!match) throw SchemaValidationError.createTypeMismatch("a decimal as a string, like '12.50'", value)
  const [, sign, integerPart, fraction = ''] = match
  if (/[^0]/.test(fraction.slice(scale))) throw new SchemaValidationError(`more than ${scale} decimal places`)
  const magnitude = BigInt(integerPart + fraction.slice(0, scale).padEnd(scale, '0'))
  const unscaled = sign ? -magnitude : magnitude
  let requiredBytes = 1
  while (BigInt.asIntN(requiredBytes * 8, unscaled) !== unscaled) requiredBytes++
  const length = size ?? requiredBytes
  if (String(magnitude).length > precision || requiredBytes > length)
    throw new SchemaValidationError(`more than ${precision} digits`)
  return Buffer.from(
    BigInt.asUintN(length * 8, unscaled)
      .toString(16)
      .padStart(length * 2, '0'),
    'hex',
  )
}
