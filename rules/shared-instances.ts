const MAX_INSTANCE_COUNT = 1000

/**
 * Returns a function that creates one immutable object for each distinct `description`, and remembers the recent ones.
 * Thousands of per-device rules then share most of their objects, which saves memory and processor cache misses.
 */
export function createInstanceCache<Instance>(): (description: string, create: () => Instance) => Instance {
  const instances = new Map<string, Instance>()
  return (description, create) => {
    if (instances.size >= MAX_INSTANCE_COUNT) instances.clear()
    return instances.getOrInsertComputed(description, create)
  }
}
