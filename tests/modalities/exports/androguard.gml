graph [
  directed 1
  node [
    id 0
    label "Lexample/Hello;->main([Ljava/lang/String;)V [access_flags=public static] @ 0x210"
    external 0
    entrypoint 0
    methodname "main"
    descriptor "([Ljava/lang/String;)V"
    accessflags "public static"
    classname "Lexample/Hello;"
  ]
  node [
    id 1
    label "Lexample/Hello;->show(I)V [access_flags=public static] @ 0x23c"
    external 0
    entrypoint 0
    methodname "show"
    descriptor "(I)V"
    accessflags "public static"
    classname "Lexample/Hello;"
  ]
  node [
    id 2
    label "Ljava/lang/Math;->abs(I)I"
    external 1
    entrypoint 0
    methodname "abs"
    descriptor "(I)I"
    accessflags ""
    classname "Ljava/lang/Math;"
  ]
  node [
    id 3
    label "Lexample/Hello;->twice(I)I [access_flags=public static] @ 0x258"
    external 0
    entrypoint 0
    methodname "twice"
    descriptor "(I)I"
    accessflags "public static"
    classname "Lexample/Hello;"
  ]
  node [
    id 4
    label "Ljava/io/PrintStream;->println(I)V"
    external 1
    entrypoint 0
    methodname "println"
    descriptor "(I)V"
    accessflags ""
    classname "Ljava/io/PrintStream;"
  ]
  edge [
    source 0
    target 1
  ]
  edge [
    source 0
    target 2
  ]
  edge [
    source 0
    target 3
  ]
  edge [
    source 1
    target 4
  ]
]
