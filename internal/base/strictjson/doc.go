// Package strictjson reads only JSON that every parser understands alike.
//
// encoding/json alone lets the last of two keys win, matches keys in any case and
// quietly replaces broken characters, so a proxy, an approver and XOps could each
// see a different command in one message.
//
// [Parse] refuses such input and returns a [Value], which encoding/json then takes
// apart one level at a time. [Unmarshal] fills a struct. The package has no state.
package strictjson
