.class public Lexample/Hello;
.super Ljava/lang/Object;
.method public static twice(I)I
    .registers 2
    add-int v0, p0, p0
    return v0
.end method
.method public static show(I)V
    .registers 2
    sget-object v0, Ljava/lang/System;->out:Ljava/io/PrintStream;
    invoke-virtual {v0, p0}, Ljava/io/PrintStream;->println(I)V
    return-void
.end method
.method public static main([Ljava/lang/String;)V
    .registers 2
    array-length v0, p0
    invoke-static {v0}, Ljava/lang/Math;->abs(I)I
    move-result v0
    invoke-static {v0}, Lexample/Hello;->twice(I)I
    move-result v0
    invoke-static {v0}, Lexample/Hello;->show(I)V
    return-void
.end method
