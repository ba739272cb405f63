import type { BackendDescriptor, StateStore, StoreContext } from '../../../core/spi/backend.ts'
import { type RedisBackendOptions, type RedisSettings, toRedisSettings } from './settings.ts'

/**
 * Returns a state backend that keeps committed keyed state in Redis. State may then exceed memory, and a restart or
 * rescale transfers none of it.
 *
 * @example
 * const options: RunOptions = { state: redisBackend({ url: 'redis://localhost:6379' }) }
 */
export function redisBackend(options: RedisBackendOptions): BackendDescriptor {
  const settings = toRedisSettings(options, 'redisBackend')
  return {
    kind: 'backend',
    isShared: true,
    description: settings.address.description,
    module: import.meta.url,
    options: settings,
  }
}

export async function openStore(settings: RedisSettings, context: StoreContext): Promise<StateStore> {
  const { RedisStore } = await import('./store.ts')
  return RedisStore.open(settings, context)
}
