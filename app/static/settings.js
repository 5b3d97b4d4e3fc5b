// What the server says about itself when the page starts: its examples, backends, formats and limits.

export const settings = {};
