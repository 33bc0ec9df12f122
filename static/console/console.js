// The server renders everything. These modules put it in place, and keep the page honest.
import "./zone.js";
import "./patch.js";
import "./socket.js";
import "./controls.js";
import "./copying.js";
import "./drafts.js";
import "./failures.js";
import "./files.js";
import "./comments.js";
import "./ready.js";
