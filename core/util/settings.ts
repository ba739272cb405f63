import type { ConnectorSettings } from '../spi/settings.ts'

/** Merges the options of each connector. An option in `overrides` replaces the one in `base`. */
export function mergeSettings(base: ConnectorSettings, overrides: ConnectorSettings): ConnectorSettings {
  const names = Object.keys({ ...base, ...overrides })
  return Object.fromEntries(names.map((name) => [name, { ...base[name], ...overrides[name] }]))
}
