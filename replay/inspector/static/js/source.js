import { embedded } from "./embedded.js";
import { remote } from "./remote.js";

export const source = embedded() ?? remote;
