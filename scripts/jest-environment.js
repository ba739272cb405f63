import vm from 'node:vm'
import { TestEnvironment } from 'jest-environment-node'

/**
 * Jest's Node environment, with an ordinary global object. Jest's own is a proxy behind native interceptors, so each use
 * of a global such as `Math`, `Object` or `Infinity` costs hundreds of nanoseconds, and V8 cannot optimize the call.
 */
export default class OrdinaryGlobalEnvironment extends TestEnvironment {
  constructor(config, context) {
    // The base class has no option for its context.
    const { createContext } = vm
    vm.createContext = () => createContext(vm.constants.DONT_CONTEXTIFY)
    try {
      super(config, context)
    } finally {
      vm.createContext = createContext
    }
  }
}
