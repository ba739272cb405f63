import { PeerDependencyLoader } from '../../core/util/peer-dependency.ts'

export const REGISTRY_CLIENT = '@confluentinc/schemaregistry'

/** Loads the registry client and the codec packages on first use, since each is slow to load. */
export const peers = new PeerDependencyLoader(import.meta.url)
