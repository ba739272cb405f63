const TIME_UNITS = [
  ['d', 86_400_000],
  ['h', 3_600_000],
  ['min', 60_000],
  ['s', 1000],
] as const

export const UNKNOWN = 'unknown'

export function formatCount(value: number | null | undefined): string {
  if (value === undefined || value === null) return UNKNOWN
  return Math.round(value).toLocaleString('en', {
    notation: value < 10_000 ? 'standard' : 'compact',
    maximumFractionDigits: 1,
  })
}

/** Keeps the fraction of a low rate, which would otherwise show as zero. */
export function formatRate(rate: number | undefined): string {
  return rate !== undefined && rate < 10 ? rate.toLocaleString('en', { maximumFractionDigits: 1 }) : formatCount(rate)
}

export function formatShare(share: number | undefined): string {
  return share === undefined ? '?' : `${Math.round(share * 100)}%`
}

export function formatBytes(value: number): string {
  const power = Math.min(Math.floor(Math.log10(Math.max(value, 1)) / 3), 3)
  return `${(value / 1000 ** power).toLocaleString('en', { maximumSignificantDigits: 3 })} ${['B', 'kB', 'MB', 'GB'][power]}`
}

export function formatDuration(durationMs: number): string {
  const [unit, size] = TIME_UNITS.find(([, unitMs]) => durationMs >= unitMs) ?? ['ms', 1]
  return `${Math.floor(Math.max(durationMs, 0) / size)} ${unit}`
}

export function formatTime(time: number): string {
  return new Date(time).toLocaleTimeString('en-GB')
}
